"""Which neighbouring ops should be one kernel, and what that would save."""
