"""Groups failures into findings, shrinks them and says what causes them."""
