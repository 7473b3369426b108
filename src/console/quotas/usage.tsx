// What an application uses of a limit, and what to know before trusting the figure.

import type { VNode } from 'preact';
import type { Quota } from '../../gen/towpath/v1/quota_pb.js';
import { formatUsage, type LimitName, QUOTA_ROWS, QUOTA_SETTINGS } from '../../settings/quota.js';
import type { NamedSetting } from '../../settings/table.js';
import { useCaller } from '../data/caller.js';
import { formatCount, numbered } from '../data/format.js';
import { Badge, Notice } from '../ui/page.js';

const NEAR = 0.8;

/** A rate that is being held back is measured a little above or below its limit. */
const RATE_REACHED = 0.95;

interface UsageProps {
  readonly quota: Quota;
  readonly setting: NamedSetting;

  /** Whether a node's share is missing. */
  readonly isPartial: boolean;
}

export function Usage({ quota, setting, isPartial }: UsageProps): VNode {
  const limit = setting.name as LimitName;
  const { format, placeholder } = QUOTA_ROWS[limit];
  const most = QUOTA_SETTINGS.withDefaults(quota.limits)[limit];
  const used = Number(quota.usage?.[limit] ?? 0);
  const share = most === 0 ? 1 : used / most;
  const isReached = share >= (placeholder === 'size/s' ? RATE_REACHED : 1);
  const tone = isReached ? 'bad' : share >= NEAR ? 'warn' : undefined;

  return (
    <div class="usage">
      <span>
        <strong>
          {isPartial && '≥ '}
          {formatUsage(limit, used)}
        </strong>
        {most !== Infinity && ` of ${format(most)}`}
      </span>
      {most === Infinity ? (
        <span class="muted">No limit</span>
      ) : (
        <span class="meter">
          <progress class={tone} value={share} aria-label={`${setting.title} in use by ${quota.name}`} />
          <span class="muted">{formatCount(Math.floor(share * 100))}%</span>
        </span>
      )}
      {tone && <Badge tone={tone}>{isReached ? 'Limit reached' : 'Near the limit'}</Badge>}
    </div>
  );
}

export function UsageNotices({ missingNodes }: { missingNodes: readonly number[] }): VNode {
  const { requiresCredentials } = useCaller();

  return (
    <>
      {missingNodes.length > 0 && (
        <Notice tone="warn">
          The share of {numbered('node', missingNodes)} is missing, so the real use may be higher.
        </Notice>
      )}
      {!requiresCredentials && (
        <Notice>
          Anonymous callers share the rates of <code>default</code>, and their connections are not counted.
          The limits on storage and partitions hold for everyone.
        </Notice>
      )}
    </>
  );
}

interface UsagesProps extends Omit<UsageProps, 'setting'> {
  readonly noteOf?: (limit: LimitName) => string;
}

/** Every limit, side by side as far as there is room. */
export function Usages({ noteOf, ...props }: UsagesProps): VNode {
  return (
    <dl class="usages">
      {QUOTA_SETTINGS.settings.map((setting) => (
        <div key={setting.name}>
          <dt>
            {setting.title} {noteOf && <Badge>{noteOf(setting.name as LimitName)}</Badge>}
          </dt>
          <dd>
            <Usage {...props} setting={setting} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
