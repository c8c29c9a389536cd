"""The tables that pass between the layers."""
