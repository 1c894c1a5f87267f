"""What the workbench keeps. It is all in the database, so a standby has it too."""
