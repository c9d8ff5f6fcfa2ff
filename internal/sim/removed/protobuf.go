package removed

import (
	"fmt"
	"reflect"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// This file encodes protobuf by reflection, for PodSecurityPolicy and the v2beta1 HorizontalPodAutoscaler.
// controller-runtime sends built-in kinds as protobuf, but k8s.io/api no longer has generated code for those
// two. Their Go types in this package give each field's protobuf number in a "number" struct tag.

// generatedMessage is a type that has generated protobuf code, such as ObjectMeta.
type generatedMessage interface {
	Marshal() ([]byte, error)
	Unmarshal(data []byte) error
}

func protobufNumber(field reflect.StructField) protowire.Number {
	number, _ := strconv.ParseInt(field.Tag.Get("number"), 10, 32) // A field without the tag gets 0, and is not encoded.
	return protowire.Number(number)
}

func marshalFields(pointer any) (data []byte, err error) {
	for field, value := range reflect.ValueOf(pointer).Elem().Fields() {
		if number := protobufNumber(field); number != 0 && err == nil {
			data, err = appendValue(data, number, value)
		}
	}
	return data, err
}

func appendValue(data []byte, number protowire.Number, value reflect.Value) (_ []byte, err error) {
	var body []byte
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			return data, nil
		}
		return appendValue(data, number, value.Elem())
	case reflect.Slice:
		for i := 0; i < value.Len() && err == nil; i++ {
			data, err = appendValue(data, number, value.Index(i))
		}
		return data, err
	case reflect.Bool:
		return protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), protowire.EncodeBool(value.Bool())), nil
	case reflect.Int32, reflect.Int64:
		return protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), uint64(value.Int())), nil
	case reflect.String:
		body = []byte(value.String())
	default:
		if generated, ok := value.Addr().Interface().(generatedMessage); ok {
			body, err = generated.Marshal()
		} else {
			body, err = marshalFields(value.Addr().Interface())
		}
	}
	return protowire.AppendBytes(protowire.AppendTag(data, number, protowire.BytesType), body), err
}

func unmarshalFields(data []byte, pointer any) error {
	for len(data) > 0 {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			return protowire.ParseError(length)
		}
		_, _, tag := protowire.ConsumeTag(data)
		for field, value := range reflect.ValueOf(pointer).Elem().Fields() {
			if protobufNumber(field) != number {
				continue
			}
			if err := readValue(data[tag:length], wireType, value); err != nil {
				return fmt.Errorf("%s: %w", field.Name, err)
			}
		}
		data = data[length:]
	}
	return nil
}

func readValue(data []byte, wireType protowire.Type, value reflect.Value) error {
	number, _ := protowire.ConsumeVarint(data)
	body, _ := protowire.ConsumeBytes(data)
	switch kind := value.Kind(); {
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		return readValue(data, wireType, value.Elem())
	case kind == reflect.Slice:
		value.Set(reflect.Append(value, reflect.Zero(value.Type().Elem())))
		return readValue(data, wireType, value.Index(value.Len()-1))
	case kind == reflect.Bool && wireType == protowire.VarintType:
		value.SetBool(protowire.DecodeBool(number))
	case value.CanInt() && wireType == protowire.VarintType:
		value.SetInt(int64(number))
	case kind == reflect.String && wireType == protowire.BytesType:
		value.SetString(string(body))
	case kind == reflect.Struct && wireType == protowire.BytesType:
		if generated, ok := value.Addr().Interface().(generatedMessage); ok {
			return generated.Unmarshal(body)
		}
		return unmarshalFields(body, value.Addr().Interface())
	default:
		return fmt.Errorf("wrong wire type %d", wireType)
	}
	return nil
}

func sizeOf(m generatedMessage) int {
	data, _ := m.Marshal() // A value that cannot be encoded gets size 0.
	return len(data)
}

func copyOf[T any](original *T) *T {
	duplicate := new(T)
	utilruntime.Must(copyViaJSON(original, duplicate)) // This cannot fail: every field of this package's types can be encoded as JSON.
	return duplicate
}
