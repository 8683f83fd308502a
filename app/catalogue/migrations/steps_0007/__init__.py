"""The steps of revision 0007, one module for each subject."""
