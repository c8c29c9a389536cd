"""Delimited tables as people save them: any delimiter, header position and spelling of numbers."""
