package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MonitorSpec says what to scrape.
type MonitorSpec struct {
	Target string `json:"target"`
	// +kubebuilder:default="30s"
	Interval string `json:"interval,omitempty"`
}

// +kubebuilder:object:root=true

// Monitor asks a monitoring system to scrape an application.
type Monitor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec MonitorSpec `json:"spec"`
}

// +kubebuilder:object:root=true

// MonitorList is a list of Monitors.
type MonitorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Monitor `json:"items"`
}
