"""Starts RareCam: the window, or the command that is given."""

from multiprocessing import freeze_support

from app.cli import main

if __name__ == "__main__":
    # On Windows and macOS, a library's helper process is the desktop bundle started again.
    freeze_support()
    main()
