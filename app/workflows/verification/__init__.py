"""The review by burst: ranking candidates and recording answers."""
