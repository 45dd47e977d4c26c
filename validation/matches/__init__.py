"""`matches` and `assert_matches`: a torch function against its plain torch reference."""
