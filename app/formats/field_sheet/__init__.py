"""Field sheets: CSV or xlsx tables of station coordinates and camera deployment dates."""
