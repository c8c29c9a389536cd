"""From any format's events to named, nested spans and their totals."""
