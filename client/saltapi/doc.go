// Package saltapi is salt-api's HTTP interface, on both ends.
//
// A [Handler] stands in for rest_cherrypy, in front of Salt's master or ours.
// Successful answers have Salt's shapes. Unlike Salt it sheds load before it
// publishes, names the minions that stayed silent, and never answers with an
// empty success unless it is certain that nothing matched.
//
// A [Remote] is a back end for package client that talks to a Handler or to Salt's
// own salt-api, for programs on another host than the master.
package saltapi
