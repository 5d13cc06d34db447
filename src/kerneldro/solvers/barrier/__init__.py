"""Interior-point methods: Newton's under a vanishing barrier, and primal-dual."""
