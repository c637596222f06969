package store

import (
	"context"
	"fmt"
	"math/rand/v2"
)

const (
	// rowWeight is what a row counts for beside its text, so that a quota bounds their number too.
	rowWeight = 1024
	// trimsPerQuota is how often rows are counted while a quota's worth is added.
	trimsPerQuota = 64
)

// trim keeps a machine's rows of a table to about quota bytes of one column,
// and deletes those that come last in an order. It reads them all, so it runs
// with a chance that grows with what was just added: no count has to be kept,
// and none is lost when the machine moves to another node.
func (t *Tx) trim(ctx context.Context, table, column, order, machine string, added, quota int) error {
	if rand.N(quota/trimsPerQuota+1) > added+rowWeight {
		return nil
	}
	_, err := t.Exec(ctx, fmt.Sprintf(`DELETE FROM %[1]s WHERE id IN (SELECT id FROM (
			SELECT id, sum(octet_length(%s) + %d) OVER (ORDER BY %s, id) AS total FROM %[1]s WHERE machine = $1
		) AS ranked WHERE total > $2)`, table, column, rowWeight, order), machine, quota)
	return err
}
