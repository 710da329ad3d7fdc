// Package calls has the functions that controllers use most, each with the type of its result.
//
//	disks, err := calls.DiskUsage().On(ctx, c, target.Glob("web*"))
//	fmt.Println(disks["web1"]["/"].Available)
//
// Numbers that Salt sends as text are numbers here, and sizes are in bytes. For any other function, make a [Func] of your own.
package calls
