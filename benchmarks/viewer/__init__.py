"""How the viewer and the live display bear large runs, and the picture in the README."""
