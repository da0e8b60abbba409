"""The matchers of an assertion, such as `equals` and `each`."""
