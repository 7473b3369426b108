import { test } from 'tap';
import { sourceOf } from './markdown.js';
import { SDK_PAGE, sdkPage } from './sdk-page.js';

test("the SDK's reference says what its declarations do", async (t) => {
  t.equal(sourceOf(SDK_PAGE), await sdkPage(), 'After a build, run: node build/test/docs/generate.js');
});
