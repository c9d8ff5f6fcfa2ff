package writers

import (
	"time"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// Delayed wraps a controller so that each queued key is synced only after the delay. The wrapper remembers which keys are waiting, so
// each run needs its own.
func Delayed(inner controller.Controller, delay time.Duration) controller.Controller {
	return delayedController{inner, delay, map[controller.Key]time.Time{}}
}

type delayedController struct {
	controller.Controller
	delay time.Duration
	due   map[controller.Key]time.Time
}

func (c delayedController) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	if _, waiting := c.due[key]; !waiting {
		c.due[key] = time.Now().Add(c.delay)
	}
	if left := time.Until(c.due[key]); left > 0 {
		return left, nil
	}
	delete(c.due, key)
	return c.Controller.Sync(writer, key)
}
