"""File formats: label importers, result exporters and the field sheet parser."""
