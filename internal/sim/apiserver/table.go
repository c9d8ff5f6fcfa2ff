package apiserver

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type column = apiextensionsv1.CustomResourceColumnDefinition

var (
	ageColumn = column{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}

	replicaColumns = []column{
		{Name: "Desired", Type: "integer", JSONPath: ".spec.replicas"},
		{Name: "Ready", Type: "integer", JSONPath: ".status.readyReplicas"},
		ageColumn,
	}
	phaseColumns = []column{{Name: "Status", Type: "string", JSONPath: ".status.phase"}, ageColumn}

	// builtinColumns are the columns that kubectl get shows for built-in kinds. kube-apiserver has more, but no controller reads them.
	builtinColumns = map[string][]column{
		"Deployment": replicaColumns, "ReplicaSet": replicaColumns, "StatefulSet": replicaColumns,
		"Pod": phaseColumns, "Namespace": phaseColumns, "PersistentVolume": phaseColumns, "PersistentVolumeClaim": phaseColumns,
		"Service": {{Name: "Type", Type: "string", JSONPath: ".spec.type"}, {Name: "Cluster-IP", Type: "string", JSONPath: ".spec.clusterIP"}, ageColumn},
	}
)

func (e *endpoint) columns() []column {
	columns := builtinColumns[e.Kind.Kind]
	if e.schema != nil {
		columns = e.schema.Version.AdditionalPrinterColumns
	}
	if len(columns) == 0 {
		return []column{ageColumn}
	}
	return columns
}

// table returns objects as the Table that kubectl get prints.
func (f responseFormat) table(e *endpoint, objects []client.Object, listMeta metav1.ListMeta) *metav1.Table {
	// The error is ignored: if a column's JSONPath does not parse, the convertor still works with the columns before it.
	convertor, _ := tableconvertor.New(e.columns())
	list := &metav1.List{}
	for _, object := range objects {
		list.Items = append(list.Items, runtime.RawExtension{Object: object})
	}
	table, err := convertor.ConvertToTable(context.Background(), list, nil)
	utilruntime.Must(err) // ConvertToTable fails only for a value that is not an API object.
	table.TypeMeta, table.ListMeta = metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "Table"}, listMeta
	for i, object := range objects {
		switch row := &table.Rows[i]; f.includeObject {
		case metav1.IncludeObject:
		case metav1.IncludeNone:
			row.Object.Object = nil
		default:
			row.Object.Object = metadataOf(object)
		}
	}
	return table
}
