"""The jobs and the sparkcart command."""
