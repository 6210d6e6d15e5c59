"""What the package's parts share, and users do not import."""
