"""The steps of revision 0008, one module for each subject."""
