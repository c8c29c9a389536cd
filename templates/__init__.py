"""Pages, styles, scripts and translations."""
