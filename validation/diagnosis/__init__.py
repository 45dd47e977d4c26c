"""What failures show about their cause: from the elements, from rivals and from the cases."""
