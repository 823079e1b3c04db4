"""What a MODEL names on the command line, with its weights and its example inputs."""
