"""Moving data: column checks, packing, passes, hand-off, scoring and storage."""
