package npm

func init() { traits.Install = installProject }
