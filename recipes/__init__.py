"""How the files in edge/assets are made."""
