"""The tables and charts of a survey's results: seasons, stations, activity and the report."""
