"""The write path: guard, then duplicate, supersede or conflict."""
