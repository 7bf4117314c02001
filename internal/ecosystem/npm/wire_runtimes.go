package npm

func init() { traits.Runtime = &nodeRuntime }
