"""What cuilink knows about English, apart from any vocabulary."""
