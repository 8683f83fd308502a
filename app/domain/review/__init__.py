"""Value types and rules of the review by burst."""
