package crd

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// callWithOptionalContext calls a validation function of k8s.io/apiextensions-apiserver by reflection.
// Such functions take a context in v0.37 and none in v0.36, and users may build with either.
func callWithOptionalContext(ctx context.Context, validate any, arguments ...any) field.ErrorList {
	function := reflect.ValueOf(validate)
	var values []reflect.Value
	if function.Type().NumIn() > len(arguments) {
		values = append(values, reflect.ValueOf(ctx))
	}
	for _, argument := range arguments {
		values = append(values, reflect.ValueOf(argument))
	}
	return function.Call(values)[0].Interface().(field.ErrorList)
}
