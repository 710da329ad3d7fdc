// Package saltconfig reads the configuration folder of a Salt master or minion.
//
//	c, err := saltconfig.Load("/etc/salt", saltconfig.Master)
//	port := c.Int("ret_port", 4506)
//	c.Refuse(saltconfig.Master)
//	err = c.Err() // every bad value and refused option, each with its file
//
// [Options] says of each option that Salt knows whether it is honoured, refused or harmless.
// A getter returns its default for an option that is absent, null or bad.
package saltconfig
