package scenarios_test

import (
	"flag"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kubesettle/kubesettle/harness"
	. "github.com/kubesettle/kubesettle/harness/matchers"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
)

func TestGinkgo(t *testing.T) {
	// Skip under -parallel or a -count other than 1. Ginkgo would exit the process, and so end the package's other tests too.
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "test.parallel" || f.Name == "test.count" && f.Value.String() != "1" {
			t.Skipf("Ginkgo refuses -%s", f.Name)
		}
	})
	if onEnvtest() {
		t.Skip("these specs need virtual time")
	}
	RegisterFailHandler(Fail)
	RunSpecs(t, "Scenarios")
}

var _ = Describe("The tablet operator", func() {
	var scenario harness.Scenario

	BeforeEach(func() { scenario = scenarios.PullSecrets().Base(false) })

	It("settles on a stock cluster", func() {
		Expect(scenario).To(Converge())
	})

	When("the ServiceAccount has pull secrets", func() {
		BeforeEach(func() { scenario.Platform = []platform.Behavior{platform.PullSecrets("regcred")} })

		It("recreates its Pod for ever", func(ctx SpecContext) {
			result, err := harness.Run(ctx, scenario)
			Expect(result, err).To(HaveFinding(reports.Recreate, "spec.imagePullSecrets"))
			Expect(result).NotTo(Converge())

			By("naming this spec in the command that reruns it")
			Expect(result.Name).To(Equal(CurrentSpecReport().FullText()))
			Expect(result.Rerun).To(HavePrefix("go test ./scenarios -ginkgo.focus '%s' ", result.Name))
		})

		It("settles once fixed", func() {
			Expect(scenarios.PullSecrets().Fixed()).To(Converge())
		})
	})
})

var _ = DescribeTable("An operator that wipes a default",
	func(loop scenarios.Loop, finding reports.FindingType) {
		Expect(loop.Broken()).To(HaveFinding(finding, "spec.storage.managementState"))
		Expect(loop.Fixed()).To(Converge())
	},
	Entry("fights the controller that sets it", scenarios.WipedDefault(), reports.Fight),
	Entry("writes in vain if the schema sets it", scenarios.WipedSchemaDefault(), reports.Futile),
)
