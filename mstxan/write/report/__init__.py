"""The data of `report.html`. Start at `page`."""
