"""Files that ship with RareCam; read them with importlib.resources."""
