"""The pipeline file, validated into typed objects. Defaults here are those of the `cpu` pipeline."""
