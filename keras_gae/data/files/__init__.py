"""Your own images: files, folders, video, NumPy arrays and CSV lists of pairs."""
