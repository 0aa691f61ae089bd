"""Writing safely: folders and files that replace only our own, and text that stays text."""
