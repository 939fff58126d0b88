"""The study file: a ZIP archive of a study's settings, designs and media."""
