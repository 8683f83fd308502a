"""The AR-FSOD architecture."""
