// Package benchmarks holds the benchmarks of `make bench`. Most measure kubesettle and a point of comparison, such as envtest's
// start, in one run, and report the ratio.
package benchmarks
