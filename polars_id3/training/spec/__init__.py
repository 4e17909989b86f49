"""What a fit is asked to do: options, column roles, the criterion and the frames' schemas."""
