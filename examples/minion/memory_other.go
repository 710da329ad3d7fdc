//go:build !linux

package main

func pageOut() {}
