"""An earlier output folder, mstxan's or the vendor's."""
