"""Reading a DataFrame's schema: which columns are the label, the weights and the inputs."""
