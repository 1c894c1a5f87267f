"""What the workbench does outside the service's own process. It calls the library as the commands do."""
