"""The evidence folder. No other package knows its format."""
