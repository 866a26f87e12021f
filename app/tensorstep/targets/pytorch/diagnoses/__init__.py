"""Find training faults that make no NaN, from what one run did."""
